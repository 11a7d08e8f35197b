// Where Baton itself is.
#pragma once

// The folder of the program or shared library that holds this code, with links followed; or NULL.
const char *own_folder(void);
