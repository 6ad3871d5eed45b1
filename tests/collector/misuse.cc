// Compiles as it stands. Each MISUSE adds a mistake, which must give the error in CMakeLists.txt.
#include <cowherd/gc.hpp>
#include <vector>

struct Node {
  cow::Field<Node> next;
#if MISUSE == 1
  Node* plain;
  using References = cow::References<&Node::next, &Node::plain>;
#elif MISUSE != 2
  using References = cow::References<&Node::next>;
#endif
#if MISUSE == 3
  std::vector<cow::Field<Node>> hidden;
#elif MISUSE == 4
  alignas(64) char line;
#endif
};

struct Shared : virtual Node {};

int main() {
  const cow::Heap heap;
  cow::Thread thread(heap);
  Node* node = cow::make<Node>(thread);
#if MISUSE == 5
  Node** around_the_barrier = &node->next;
#elif MISUSE == 6
  new cow::Field<Node>(node);
#elif MISUSE == 7
  cow::Array<Node*>::make(thread, 1);
#elif MISUSE == 8
  (void)cow::make<Shared>(thread);
#endif
  return node->next != nullptr ? 1 : 0;
}
