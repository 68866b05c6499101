"""The PTO dialect: its types, attributes, op interfaces and ops."""
