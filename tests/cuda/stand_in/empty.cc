// A library with nothing in it, which the tests of the search copy under many names.
