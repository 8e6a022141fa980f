stretto_part(base USES fmt::fmt Threads::Threads)
