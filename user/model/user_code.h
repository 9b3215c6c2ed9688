/* Says how likely a Python file is to be the user's own. The user's line in a stack is the
 * innermost of those that rank highest. */
#pragma once

enum code_rank {
    RANK_LIBRARY,   /* a known framework or model library, or a script that only starts a program */
    RANK_INSTALLED, /* any other installed package */
    RANK_OWN,
    RANK_CHOSEN, /* by --user-code */
};

/* `chosen` is a list of files, folders or packages that ends with NULL, or is NULL. */
enum code_rank user_code_rank(const char *file, char *const *chosen);
