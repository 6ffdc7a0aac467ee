# Lets `dagster dev` and `dagster job backfill` find the project: the dataprep.yaml in the current
# folder, or the one that DATAPREP_PROJECT names.
load_from:
  - python_module:
      module_name: dataprep_assets.definitions
      attribute: defs
      location_name: dataprep
