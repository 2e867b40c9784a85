// Lets the process exit while other threads are inside this module. The linker redirects two functions of the C++ ABI
// here, for this module alone.
#include <unistd.h>
#include <unwind.h>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
extern "C" {

// Static objects are never destroyed, because a thread may still be compiling with LLVM's.
int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/, void* /*module*/) { return 0; }

_Unwind_Reason_Code __real___gxx_personality_v0(int version, _Unwind_Action actions, _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception, _Unwind_Context* context);

// Before 3.14, an exiting Python ends each daemon thread that wants the GIL by unwinding its stack. That would abort in
// a destructor, or free Python objects without the GIL. The thread stops at the first of our frames instead.
_Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions, _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception, _Unwind_Context* context) {
  if ((actions & _UA_FORCE_UNWIND) == 0) return __real___gxx_personality_v0(version, actions, kind, exception, context);
  while (true) pause();
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
