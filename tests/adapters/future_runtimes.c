/* Has the symbols by which the adapters know a Python and a Ruby, of versions yet to come. */
const char ruby_version[] = "9.0.0";
void ruby_init(void) {}
const char* Py_GetVersion(void) { return "3.99.0 (main)"; }

int main(void) { return 0; }
