gantry_library(gantry_node gantry_ha)
