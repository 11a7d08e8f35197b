// Lets the signals that ask for a stop cancel the main thread's call, at no system call per call.
#pragma once

#include "python/native/bridge.h"

#include <pthread.h>

bool signals_prepare(void);

// Python runs its signal handlers on this thread alone. What follows is for it.
bool is_main_thread(void);

// Runs Python's pending handlers. Unless one raises, the control is cancelled from now until
// `signals_disarm` whenever such a signal has come, or may have come unseen.
bool signals_arm(baton_control *control);
void signals_disarm(void);

// Notices handlers that have been installed lately. It makes system calls.
void signals_refresh(void);

// With all signals blocked, so that they still go to the host's own threads.
bool start_thread(pthread_t *thread, void *(*body)(void *), void *context);
