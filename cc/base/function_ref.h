// A reference to any callable. Unlike std::function it never allocates, and it must not outlive
// what it refers to.
#ifndef TFOPS_CC_BASE_FUNCTION_REF_H_
#define TFOPS_CC_BASE_FUNCTION_REF_H_

namespace tfops {

template <typename Signature>
class FunctionRef;

template <typename Return, typename... Arguments>
class FunctionRef<Return(Arguments...)> {
 public:
  template <typename Callable>
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* erased, Arguments... arguments) -> Return {
          return (*static_cast<const Callable*>(erased))(arguments...);
        }) {}

  Return operator()(Arguments... arguments) const { return call_(callable_, arguments...); }

 private:
  const void* callable_;
  Return (*call_)(const void*, Arguments...);
};

}  // namespace tfops

#endif  // TFOPS_CC_BASE_FUNCTION_REF_H_
