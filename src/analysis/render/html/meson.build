fs = import('fs')
configure_file(input: 'style.h.in', output: 'style.h',
  configuration: {'STYLE': fs.read('page.css'), 'SHA256': fs.hash('page.css', 'sha256')})

report_view_sources += files(
  'axis.cpp',
  'markup.cpp',
  'memory_chart.cpp',
  'page.cpp',
  'ranks.cpp',
  'text.cpp',
  'timeline.cpp',
  'triage_page.cpp',
  'window.cpp',
)
