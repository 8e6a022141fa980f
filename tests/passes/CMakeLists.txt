stretto_test(passes stretto_passes)
