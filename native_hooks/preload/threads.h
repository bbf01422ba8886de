/* Starts observing each Python thread, and stops when it ends. */
#pragma once

void threads_observe_main(void);
/* For a native library's thread that turns out to run Python. */
void threads_adopt_caller(void);
