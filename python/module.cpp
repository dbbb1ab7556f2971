// The extension module `roost._native`, and how its exceptions reach Python.
#include "core/fail.hpp"
#include "python/binding.hpp"

namespace roost::python {
namespace {

void raise_error(const std::exception_ptr& exception, void* error_type) {
  try {
    std::rethrow_exception(exception);
  } catch (...) {
    const Error error = current_error();
    const std::string kind(to_string(error.kind()));
    const std::string_view text = error.what();
    // A message may quote a path, which need not be UTF-8.
    const auto args = nb::steal(
        Py_BuildValue("(sN)", kind.c_str(),
                      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace")));
    if (args.is_valid()) PyErr_SetObject(static_cast<PyObject*>(error_type), args.ptr());
  }
}

}  // namespace
}  // namespace roost::python

NB_MODULE(_native, scope) {
  using namespace roost::python;
  // What a daemon thread holds at exit is never freed, and is no leak.
  nb::set_leak_warnings(false);
  nb::object error_type = nb::module_::import_("roost._error").attr("Error");
  nb::register_exception_translator(raise_error, error_type.release().ptr());
  scope.attr("__version__") = ROOST_VERSION;
  bind_arrays(scope);
  bind_conditions(scope);
  bind_dlpack(scope);
  bind_graphs(scope);
  bind_mailbox(scope);
  bind_requests(scope);
  bind_connection(scope);
}
