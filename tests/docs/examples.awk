# Prints a page's blocks of C++ as the body of `main`, with their includes ahead of it.
/^```cpp$/ { inside = 1; body = body "#line " (NR + 1) " \"docs/cpp.md\"\n"; next }
/^```$/ { inside = 0 }
inside && /^#include/ { print; $0 = "" }
inside { body = body $0 "\n" }
END { print "int main() {\n" body "}" }
