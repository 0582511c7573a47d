log_lib = static_library('log',
  'file.cpp', 'folder.cpp', 'heap.cpp', 'heap_view.cpp', 'reader.cpp', 'unfinished.cpp',
  'writer.cpp',
  include_directories: includes, link_with: [support_lib],
  gnu_symbol_visibility: 'inlineshidden')
