stretto_part(formats USES stretto_ir PRIVATE protozero nlohmann_json::nlohmann_json ZLIB::ZLIB)
