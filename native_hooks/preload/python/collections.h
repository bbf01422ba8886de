/* Times garbage collections. A callback written in Python would run the target's pending signal
 * handlers, and the collector would then swallow what they raise, KeyboardInterrupt included. */
#pragma once

/* The GIL guards these. */
void collection_started(void);
void collection_ended(long generation);
