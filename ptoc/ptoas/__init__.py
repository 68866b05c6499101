"""The official tools: ptoas, which writes C++, and its Python front end, ptodsl."""
