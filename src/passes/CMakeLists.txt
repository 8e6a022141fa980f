stretto_part(passes USES stretto_ir)
