#pragma once

// Begins the definition of a function that calls to `symbol` from other object files go to. The
// original is Real`name`. CMakeLists.txt finds the symbols, and passes them to the linker's --wrap.
#define WRAP(result, name, parameters, symbol)        \
  result Real##name parameters asm("__real_" symbol); \
  result name parameters asm("__wrap_" symbol);       \
  result name parameters
