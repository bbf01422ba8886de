#include "state.h"

bool observing;
THREAD_LOCAL bool is_main_thread;
struct process_map process_map;
int first_process;
struct gate *auditors_gate;
