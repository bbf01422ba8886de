#pragma once

/* `ctypes.CDLL("libc.so.6").prctl` asks libc itself for the function, and so goes round a preloaded
 * one. This makes libc's table of symbols name our guards. */
void libc_symbols_redirect(void);
