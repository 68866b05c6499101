"""The PTO dialect: its types, attributes and ops, and how they are read, checked and printed."""
