// The wheel's ld.lld: LLVM's linker for ELF alone. Its library has no interface in C.
#include <lld/Common/Driver.h>
#include <llvm/Support/raw_ostream.h>

#include <cstdlib>

// It links only machine code, so it needs no code generator. make/wheel.mk points their
// initialisers here, and so they are left out.
extern "C" void leave_out() {}

int main(int count, const char **words) {
    bool has_linked =
        lld::elf::link({words, static_cast<size_t>(count)}, llvm::outs(), llvm::errs(), true, false);
    llvm::outs().flush();
    std::_Exit(!has_linked);
}
