#pragma once

/* Takes what the system call getdents64 has returned. */
void note_raw_entries(int descriptor, const char *buffer, long size);
