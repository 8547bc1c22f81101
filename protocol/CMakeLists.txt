find_package(nlohmann_json 3.10 REQUIRED)
sandlock_layer(protocol USES base policy LINKS $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
