"""The LaTeX commands that the lexer knows."""

from derive.expression.functions import ARITY, SYNONYMS
from derive.expression.greek_letters import LETTER_BY_COMMAND
from derive.parsing.latex.tokens import TokenKind


def _split_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


def _make_entries(kind: TokenKind, spellings: str, text: str | None = None) -> dict[str, tuple[TokenKind, str]]:
    """Return table entries of `kind` for the space-separated `spellings`. `text` defaults to the command name."""
    return {spelling: (kind, text or spelling.lstrip("\\")) for spelling in spellings.split()}


# Built-in functions that LaTeX writes as a symbol, or whose name is an ordinary word there.
_UNNAMED_FUNCTIONS = _split_names("Gamma total power ones binomial")
# The canonical name of each function, by its lower-case spelling with or without a backslash.
FUNCTIONS = {
    **{name.lower(): name for name in ARITY if name not in _UNNAMED_FUNCTIONS},
    **{synonym.lower(): name for synonym, name in SYNONYMS.items()},
    **{name: name for name in _split_names("logit logsumexp sech argmin argmax arg sup inf lim mean clip")},
    **dict.fromkeys(("logistic", "expit", "sigm"), "sigmoid"),
    **dict.fromkeys(("minimize", "minimise"), "minimize"),
    **dict.fromkeys(("maximize", "maximise"), "maximize"),
    "sum": "total",
    "th": "tanh",
    "clamp": "clip",
}

MOMENT_BY_NAME = {
    **dict.fromkeys(("Var", "var", "VAR", "Variance"), "variance"),
    **dict.fromkeys(("Cov", "cov", "COV"), "covariance"),
    **dict.fromkeys(("Corr", "corr", "Cor", "cor"), "correlation"),
    **dict.fromkeys(("SD", "sd", "Std", "std"), "standard deviation"),
}

# Names of several letters that authors type without \mathrm.
ABBREVIATIONS = _split_names(
    "MSE RMSE MAE RSS TSS ESS SSE SSR SST SS WSS NLL LL CE BCE KL LSE MLE MAP OLS AIC BIC ELBO"
    " Var Cov Corr var cov corr Pr Prob Bin err lr const"
)

# The token kind and the canonical text of each command and character.
COMMANDS: dict[str, tuple[TokenKind, str]] = {
    **{rf"\{name}": ("LETTER", name) for name in LETTER_BY_COMMAND},
    **{letter: ("LETTER", name) for name, letter in LETTER_BY_COMMAND.items()},
    **_make_entries("LETTER", r"\varrho \varsigma \varkappa \varpi"),
    **_make_entries("LETTER", r"\varSigma", "Sigma"),
    **_make_entries("LETTER", r"\varGamma", "Gamma"),
    **_make_entries("LETTER", r"\varTheta", "Theta"),
    **_make_entries("LETTER", r"\varLambda", "Lambda"),
    **_make_entries("LETTER", r"\varPhi", "Phi"),
    **_make_entries("LETTER", r"\varOmega", "Omega"),
    **_make_entries("LETTER", r"\varDelta \triangle ∆", "Delta"),
    **_make_entries("LETTER", r"\infty \infin ∞", "infinity"),
    **_make_entries("SIGN", "+ ＋", "+"),
    **_make_entries("SIGN", r"\pm ±", "±"),
    **_make_entries("SIGN", r"\mp ∓", "∓"),
    **_make_entries("LETTER", r"\emptyset \varnothing ∅", "∅"),
    **_make_entries("LETTER", r"\hbar ℏ", "ℏ"),
    **_make_entries("SIGN", "- − – －", "-"),
    **_make_entries("TIMES", r"\cdot \centerdot \bullet \cdotp · ⋅ ∙ @", "·"),
    **_make_entries("TIMES", r"\times ×", "×"),
    **_make_entries("TIMES", r"* \ast \star ∗", "*"),
    **_make_entries("SLASH", r"/ \div ÷"),
    **_make_entries("ODOT", r"\odot ⊙", "⊙"),
    **_make_entries("ODOT", r"\circ ∘", "∘"),
    **_make_entries("OTIMES", r"\otimes ⊗", "⊗"),
    **_make_entries("SET_OPERATOR", r"\cup \vee \lor ∪ ∨", "union"),
    **_make_entries("SET_OPERATOR", r"\cap \wedge \land ∩ ∧", "intersection"),
    **_make_entries("SET_OPERATOR", r"\setminus \backslash \smallsetminus ∖", "set_difference"),
    **_make_entries("NOT", r"\neg \lnot ¬", "¬"),
    **_make_entries(
        "UNKNOWN_OPERATOR", r"\oplus \ominus \oslash \circledast \diamond \sqcup \uplus \bmod \pmod \mod \atop"
    ),
    **_make_entries("RELATION", r"= == ＝", "="),
    **_make_entries("RELATION", r":= \coloneqq \triangleq \doteq \eqdef \defeq ≜ ≔", ":="),
    **_make_entries("RELATION", r"=: \eqqcolon", "=:"),
    **_make_entries("RELATION", r"\equiv ≡", "≡"),
    **_make_entries("RELATION", r"\ne \neq ≠", "!="),
    **_make_entries("RELATION", r"< \lt \prec", "<"),
    **_make_entries("RELATION", r"> \gt \succ", ">"),
    **_make_entries("RELATION", r"<= \le \leq \leqslant \preceq ≤ ⩽", "<="),
    **_make_entries("RELATION", r">= \ge \geq \geqslant \succeq ≥ ⩾", ">="),
    **_make_entries("RELATION", r"\approx \simeq \approxeq \cong \thickapprox ≈", "approx"),
    **_make_entries("RELATION", r"\sim ∼", "~"),
    **_make_entries("RELATION", r"\in ∈", "in"),
    **_make_entries("RELATION", r"\leftarrow \gets \longleftarrow ←", "<-"),
    **_make_entries("RELATION", r"\to \rightarrow \longrightarrow → \mapsto \longmapsto", "->"),
    **_make_entries("RELATION", r"\downarrow \searrow", "down"),
    **_make_entries("RELATION", r"\uparrow \nearrow", "up"),
    **_make_entries("RELATION", r"\propto \varpropto ∝", "propto"),
    **_make_entries("RELATION", r"\perp \bot \indep \independent \ci ⊥ ⫫", "perp"),
    **_make_entries(
        "RELATION", r"\ll \gg \subset \subseteq \subsetneq \supset \supseteq \notin \ni += -= ⊂ ⊆ ∉", "other"
    ),
    **_make_entries(
        "RELATION", r"\lesssim \gtrsim \asymp \nleq \ngeq \nmid \nsim \models \vdash \rightsquigarrow", "other"
    ),
    **_make_entries("CONNECTIVE", r"\Rightarrow \implies \Longrightarrow \therefore ⇒ ⟹ ∴", "therefore"),
    **_make_entries("CONNECTIVE", r"\Leftrightarrow \iff \Longleftrightarrow \leftrightarrow ⇔ ⟺", "therefore"),
    **_make_entries("CONNECTIVE", r"\because ∵", "because"),
    **_make_entries("CONNECTIVE", r"\forall ∀", "for all"),
    **_make_entries("CONNECTIVE", r"\exists \exist ∃", "there exists"),
    **_make_entries("CONNECTIVE", r"\Leftarrow \Longleftarrow \impliedby", "because"),
    **_make_entries("COMMA", ", ， 、", ","),
    **_make_entries("COMMA", "; ；", ";"),
    **_make_entries("COLON", r": ： \colon", ":"),
    **_make_entries("PERIOD", r". 。 ? \square \blacksquare \qed \checkmark \Box", "."),
    **_make_entries("BIG_OPERATOR", r"\#", "count"),
    **_make_entries("FACTORIAL", "!"),
    **_make_entries("PERCENT", r"\%"),
    **_make_entries("PRIME", r"' \prime ′ ’"),
    **_make_entries("ELLIPSIS", r"\dots \ldots \cdots \vdots \ddots \dotsb \dotsc \dotsm \dotso \dotsi \hdots … ⋯ ⋮"),
    **_make_entries("TOP", r"\top \intercal ⊤"),
    **_make_entries("BIG_OPERATOR", r"\sum ∑", "sum"),
    **_make_entries("BIG_OPERATOR", r"\prod ∏", "prod"),
    **_make_entries("BIG_OPERATOR", r"\bigcup \bigcap \bigoplus \bigotimes \bigvee \bigwedge \oint \limsup \liminf"),
    **_make_entries("PARTIAL", r"\partial \part ∂"),
    **_make_entries("NABLA", r"\nabla \triangledown \bigtriangledown ∇"),
    **_make_entries("OPEN", r"( （ \lparen", "("),
    **_make_entries("CLOSE", r") ） \rparen", ")"),
    **_make_entries("OPEN", r"[ \lbrack", "["),
    **_make_entries("CLOSE", r"] \rbrack", "]"),
    **_make_entries("OPEN", r"\{ \lbrace", "{"),
    **_make_entries("CLOSE", r"\} \rbrace", "}"),
    **_make_entries("OPEN", r"\langle \lang ⟨", "<"),
    **_make_entries("OPEN", r"\lfloor ⌊", "⌊"),
    **_make_entries("OPEN", r"\lceil ⌈", "⌈"),
    **_make_entries("CLOSE", r"\rangle \rang ⟩", ">"),
    **_make_entries("CLOSE", r"\rfloor ⌋", "⌋"),
    **_make_entries("CLOSE", r"\rceil ⌉", "⌉"),
    **_make_entries("OPEN", r"\lvert", "|"),
    **_make_entries("CLOSE", r"\rvert", "|"),
    **_make_entries("OPEN", r"\lVert", "‖"),
    **_make_entries("CLOSE", r"\rVert", "‖"),
    **_make_entries("BAR", r"| \vert \mid ∣", "|"),
    **_make_entries("BAR", r"\| \Vert \parallel ‖ ∥", "‖"),
    **_make_entries("LBRACE", "{"),
    **_make_entries("RBRACE", "}"),
    **_make_entries("SCRIPT", "_ ^"),
    **_make_entries("AMPERSAND", "&"),
    **_make_entries("ROW_BREAK", r"\\ \cr \newline"),
    **_make_entries("GAP", r"\quad \qquad \eqno"),
    **_make_entries("ROOT", r"\sqrt √"),
    **_make_entries("UNARY", r"\hat \widehat", "hat"),
    **_make_entries("UNARY", r"\tilde \widetilde", "tilde"),
    **_make_entries("UNARY", r"\bar \overline \widebar", "bar"),
    **_make_entries("UNARY", r"\dot \ddot \check \breve \mathring"),
    **_make_entries("UNARY", r"\mathbf \boldsymbol \bm \vec \pmb \bold \mathbfit \symbf \vb \boldmath", "bold"),
    **_make_entries("UNARY", r"\overrightarrow", "arrow"),
    **_make_entries("UNARY", r"\mathcal \mathscr \mathfrak", "script"),
    **_make_entries("UNARY", r"\mathbb \mathbbm \mathds \Bbb", "blackboard"),
    **_make_entries("UNARY", r"\underbrace \overbrace", "brace"),
    **_make_entries("UNARY", r"\norm \abs"),
    **_make_entries("BINARY", r"\frac \dfrac \tfrac \cfrac \sfrac \nicefrac", "frac"),
    **_make_entries("BINARY", r"\binom \dbinom \tbinom", "binom"),
    **_make_entries("BINARY", r"\overset \stackrel", "overset"),
    **_make_entries("BINARY", r"\underset"),
    **_make_entries("INFIX", r"\over", "frac"),
    **_make_entries("INFIX", r"\choose", "binom"),
    **_make_entries("INTEGRAL", r"\int \intop ∫", "1"),
    **_make_entries("INTEGRAL", r"\iint ∬", "2"),
    **_make_entries("INTEGRAL", r"\iiint ∭", "3"),
}

SIZE_COMMANDS = _split_names(r"\left \right \middle \mleft \mright") | {
    rf"\{size}{side}" for size in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r", "m")
}
SPACE_COMMANDS = _split_names(r"\, \; \: \> ~ \thinspace \medspace \thickspace \enspace \space") | {"\\ ", "\\\n"}
IGNORED_COMMANDS = _split_names(
    r"""\! \displaystyle \textstyle \scriptstyle \scriptscriptstyle \limits \nolimits \nonumber \notag \boxed \mathop
    \mathrel \mathbin \mathord \underline \cancel \bcancel \xcancel \substack \smash \mathclap \rm \it \sf \tt \hline
    \tiny \scriptsize \footnotesize \small \large \Large \LARGE \huge \Huge \normalsize \qedhere \allowbreak
    \displaybreak \mit
    \ensuremath \mathstrut \strut \hfill \lefteqn \MoveEqLeft \Aboxed \negthinspace $ \eqalign \displaylines \bbox
    \fbox \ds \xspace \relax \protect \pause \centering \noindent \mathnormal \hdashline \- \/"""
)
# These are dropped together with their first argument.
IGNORED_ARGUMENT_COMMANDS = _split_names(
    r"""\label \tag \color \textcolor \colorbox \hspace \vspace \mspace \phantom \vphantom \hphantom \eqref \ref \cref
    \Cref \cancelto \textcircled \footnote \index \require \cssId \class \style"""
)
UPRIGHT_COMMANDS = _split_names(r"\mathrm \operatorname \mathsf \mathit \mathtt \rm")
TEXT_COMMANDS = _split_names(
    r"\text \textrm \textit \textbf \texttt \textsf \textsc \textnormal \textup \mbox \hbox \intertext \shortintertext"
)
# Common names of macros that set their argument in bold, for documents whose definitions are not available.
UNDEFINED_BOLD_COMMANDS = _split_names(r"\mat \mtx \matr \vect \vct \bvec \mb \mbf \bs")
FONT_SWITCHES = {r"\bf": "bold", r"\cal": "script"}

MATRIX_ENVIRONMENTS = _split_names("matrix pmatrix bmatrix Bmatrix vmatrix smallmatrix psmallmatrix bsmallmatrix array")
CASES_ENVIRONMENTS = _split_names("cases dcases rcases")
VALUE_ENVIRONMENTS = MATRIX_ENVIRONMENTS | CASES_ENVIRONMENTS
# The first argument of these describes the columns.
COLUMN_ENVIRONMENTS = _split_names("array subarray alignat alignedat IEEEeqnarray empheq")
