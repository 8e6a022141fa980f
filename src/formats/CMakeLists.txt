stretto_part(formats USES stretto_ir PRIVATE protozero)
