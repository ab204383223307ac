"""formulaic's parser, extended by lme4's notation for a random intercept."""

from collections.abc import Iterator, MutableMapping
from typing import Any, NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.algos.sanitize_tokens import sanitize_tokens
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Operator, OrderedSet, Term, Token

# This factor marks a term as random. No column's name can contain a backtick.
_RANDOM_MARKER = Factor("`random`")
# The precedence of formulaic's own "|", which is lower than that of "+".
_BAR_PRECEDENCE = -50


class ParsedTerm(NamedTuple):
    """A term's factors, and whether it was written as ``(1 | ...)``."""

    factors: tuple[Factor, ...]
    is_random: bool


class _RandomInterceptResolver(DefaultOperatorResolver):
    """formulaic's operators, with "|" as a random intercept between parentheses."""

    @property
    def operators(self) -> list[Operator]:
        """The operators that a formula may use."""
        default_operators = [
            operator for operator in super().operators if operator.symbol != "|"
        ]
        random_operators = [
            Operator(
                symbol,
                arity=2,
                precedence=_BAR_PRECEDENCE,
                to_terms=_mark_random_terms,
                accepts_context=lambda context: "(" in context,
            )
            for symbol in ("|", "||")
        ]
        return default_operators + random_operators


class _Parser(DefaultFormulaParser):
    """A parser that adds no intercept, since every test has one of its own."""

    def get_tokens_from_formula(
        self, formula: str, *, context: MutableMapping[str, Any]
    ) -> Iterator[Token]:
        """Split a formula into tokens."""
        for token in tokenize(formula):
            if token.kind is Token.Kind.VALUE and token.token == "0":
                yield Token("1", kind="value")
            elif token.kind is Token.Kind.PYTHON and "`" in token.token:
                # formulaic's formatting corrupts code in which one quoted name is a
                # substring of another name, as in I(`size` / `centroid size`).
                yield token
            else:
                yield from sanitize_tokens([token])


def parse_terms(formula: str, column_names: list[str]) -> list[ParsedTerm]:
    """Parse the terms on the right side of a formula, without evaluating them."""
    parser = _Parser(operator_resolver=_RandomInterceptResolver())
    # The operator "." stands for the available variables.
    context = {
        "__formulaic_variables_available__": column_names,
        "__formulaic_variables_used_lhs__": [],
    }
    try:
        sides = parser.get_terms(formula, context=context)
    except (FormulaicError, SyntaxError) as error:
        raise make_formula_error(formula, column_names, str(error)) from error

    parsed_terms = []
    for term in sides["rhs"] if "rhs" in sides else sides.root:
        factors = tuple(
            factor
            for factor in term.factors
            if factor != _RANDOM_MARKER
            and factor.eval_method is not Factor.EvalMethod.LITERAL
        )
        if factors:
            is_random = _RANDOM_MARKER in term.factors
            parsed_terms.append(ParsedTerm(factors=factors, is_random=is_random))
    if not parsed_terms:
        raise make_formula_error(formula, column_names, "It names none of them.")
    return parsed_terms


def make_formula_error(formula: str, column_names: list[str], cause: str) -> ValueError:
    """Make the error for a formula that cannot be parsed or evaluated."""
    return ValueError(
        f"formula {formula!r} cannot be made from the columns {column_names}. {cause}"
    )


def _mark_random_terms(effects: OrderedSet, unit_terms: OrderedSet) -> OrderedSet:
    """Evaluate ``(effects | unit_terms)``, in which the only effect may be 1."""
    slope_terms = [effect for effect in effects if effect.degree > 0]
    if slope_terms:
        raise make_random_slope_error(str(slope_terms[0]), str(list(unit_terms)[-1]))
    return OrderedSet(Term([*term.factors, _RANDOM_MARKER]) for term in unit_terms)


def make_random_slope_error(slope_name: str, unit_name: str) -> ValueError:
    """Make the error for a slope that a formula lets vary between sampling units."""
    return ValueError(
        f"formula has a random slope of {slope_name!r} for each {unit_name!r}, and "
        f"random slopes are not supported. Write '{slope_name} + (1 | {unit_name})'. "
        "The test of a term that varies within units already allows its effect to "
        "differ between them."
    )
