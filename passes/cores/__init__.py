"""The passes that divide a kernel among the cores of a block, and order them."""
