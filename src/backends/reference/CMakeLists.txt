stretto_part(reference USES stretto_runtime)
