"""xDSL's lexer, made quicker, and with string literals read as MLIR reads them."""

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind, StringLiteral

from ptoc.dialects.asm.internals import HookedLexer

# Possessive, as backtracking through a string that is never closed takes exponential time.
_STRING = re.compile(r'"(?:[^"\\\n\v\f]|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


_COMMON_TOKEN = re.compile(
    r"(?:\s+|//[^\n]*)*+(?:"
    r"(?P<PERCENT_IDENT>%(?:[0-9]+|[a-zA-Z$._-][\w$.-]*))"
    r"|(?P<BARE_IDENT>[a-zA-Z_][\w$.]*)"
    r"|(?P<EXCLAMATION_IDENT>![a-zA-Z][\w$.-]*)"
    r"|(?P<COMMA>,)|(?P<COLON>:)|(?P<EQUAL>=)|(?P<L_PAREN>\()|(?P<R_PAREN>\))"
    r"|(?P<L_SQUARE>\[)|(?P<R_SQUARE>\])|(?P<LESS><)|(?P<GREATER>>)|(?P<ARROW>->))",
    re.ASCII,
)
_KINDS = {group: MLIRTokenKind[name] for name, group in _COMMON_TOKEN.groupindex.items()}


class PTOLexer(HookedLexer):
    def lex(self) -> MLIRToken:
        # One match in place of xDSL's dozen calls for each token.
        match = _COMMON_TOKEN.match(self.input.content, self.pos)
        if match is None or match.lastindex is None:
            return super().lex()
        start, self.pos = match.span(match.lastindex)
        return Token(_KINDS[match.lastindex], Span(start, self.pos, self.input))

    def lex_string_literal(self, start_pos: int) -> MLIRToken:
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
