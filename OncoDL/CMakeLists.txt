slicerMacroBuildScriptedModule(
  NAME OncoDL
  SCRIPTS OncoDL.py
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT OncoDL.py)
endif()
