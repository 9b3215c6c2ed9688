/* For a function whose only effect is to succeed. A file that uses this includes no header that
 * declares the function. */
#pragma once

#define SUCCEEDS(function)                                                                         \
    int function(void);                                                                            \
    int function(void)                                                                             \
    {                                                                                              \
        return 0;                                                                                  \
    }                                                                                              \
    int function(void)
