/* A few of a file's sections, wrapped as an ELF file in memory for libdw. */
#pragma once

#include <elf.h>

#include "machine.h"

/* The sections' headers follow it at once, and the last is that of their names. */
static inline Elf64_Ehdr elf_header_for_copy(Elf64_Half sections)
{
    return (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = MACHINE_ELF,
        .e_version = EV_CURRENT,
        .e_shoff = sizeof(Elf64_Ehdr),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = sections,
        .e_shstrndx = (Elf64_Half)(sections - 1)};
}
