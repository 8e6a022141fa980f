stretto_part(base USES fmt::fmt Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
