#pragma once

/* Defines what the linker puts in the place of a function that CMakeLists.txt lists. */
#define REPLACE(result, name, parameters)                                                          \
    result replaced_##name parameters __asm__("__wrap_" #name);                                    \
    result replaced_##name parameters
