/* A library that is loaded late, and whose data is a root. */
void* plugin_root;
