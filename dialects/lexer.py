"""xDSL's lexer, with string literals read as MLIR reads them."""

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

# Possessive, as backtracking through a string that is never closed takes exponential time.
_STRING = re.compile(r'"(?:[^"\\\n\v\f]|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


class PTOLexer(MLIRLexer):
    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        spelt = _STRING.match(self.input.content, start_pos)
        if spelt is None:
            message = "this string has an unknown escape, or is not closed on its line"
            raise ParseError(Span(start_pos, self.pos, self.input), message)
        self.pos = spelt.end()
        literal = StringLiteral(start_pos, self.pos, self.input)
        try:
            literal.bytes_contents.decode()
        except UnicodeError:
            return Token(MLIRTokenKind.BYTES_LIT, literal)
        return Token(MLIRTokenKind.STRING_LIT, literal)
