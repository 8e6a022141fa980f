stretto_part(ir USES stretto_base)
