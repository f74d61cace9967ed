# The broker is a library of its own, and calls nothing in the rest of the node.
add_subdirectory(broker)
gantry_library(gantry_node gantry_broker)
get_target_property(sources gantry_node SOURCES)
list(FILTER sources EXCLUDE REGEX "/node/broker/")
set_target_properties(gantry_node PROPERTIES SOURCES "${sources}")
