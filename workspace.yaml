load_from:
  - python_module:
      module_name: edgefirst_assets.definitions
      location_name: edgefirst_assets
