stretto_part(runtime USES stretto_ir)
