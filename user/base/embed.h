/* Puts a file of the build's inside the program, from the symbol NAME to NAME_end. */
#pragma once

#define EMBED(name, file)                                                                          \
    __asm__(".pushsection .rodata\n.globl " name ", " name "_end\n" name ": .incbin \"" file       \
            "\"\n" name "_end:\n.popsection")
