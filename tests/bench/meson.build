instant_driver = shared_library('instant_driver', 'instant_driver.cpp', build_by_default: false)
executable('live_blocks', 'live_blocks.cpp', link_with: instant_driver, build_by_default: false)
