import pytest

import derive


@pytest.mark.parametrize(
    "source",
    [
        "{{ explain.__self__ }}",
        "{{ explain.__globals__.keys() | length }}",
        '{{ explain("y = w*x")._lesson.file.path }}',
        '{{ "".__class__ }}',
        '{{ "{0.__class__}".format(1) }}',
        '{% include "custom.md" %}',
        '{% import "custom.md" as again %}',
    ],
)
def test_it_reaches_no_python_and_no_file(build_lesson, source):
    with pytest.raises(derive.InputError, match=r"custom\.md:1"):
        build_lesson(source)


@pytest.mark.parametrize(
    "source",
    [
        "{% set many = range(9999) %}{% for a in many %}{% for b in many %}{% endfor %}{% endfor %}",
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
        "{% macro twice(s, n) %}{{ twice(s ~ s, n - 1) if n else 1 }}{% endmacro %}{{ twice('ab', 60) }}",
        "{% for a in range(9999) %}" + "long " * 100 + "{% endfor %}",
        "{% set a = [1] %}" + "{% set a = [a, a] %}" * 60 + "{{ (a ~ '') | length }}",
        "{% set a = range(99999) %}{% for i in range(9999) %}{% set b = a | list %}{% endfor %}",
        "{% set a %}{% for i in range(9999) %}" + "long " * 9000 + "{% endfor %}{% endset %}",
        '{{ fit("y = w*x", {"x": [1, 2], "y": [1, 3]}, method="sgd", epochs=10**12).loss }}',
        '{{ fit("y ~ x", "wave.csv", method="sgd", epochs=5000000).loss }}',
        '{{ fit("W in R^(9000,9000); X in R^(n,9000); L(W) = norm(X@W)", "wave.csv").loss }}',
        '{% for i in range(400) %}{{ check("1 = 1") }}{% endfor %}',
        "{{ 9 ** 9999 ** 9 }}",
        '{{ "a" * 10000000000 }}',
        '{{ "a".ljust(10000000000) }}',
        '{{ "%10000000000d" % 1 }}',
        '{{ "a" | center(10000000000) }}',
        "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}",
    ],
    ids=lambda source: source[:30],
)
def test_unbounded_work_is_rejected(build_lesson, source):
    with pytest.raises(derive.InputError, match=r"custom\.md"):
        build_lesson(source)


def test_tables_outside_the_lesson_directory_are_not_read(tmp_path):
    (outside := tmp_path / "private.csv").write_text("x,y\n1,2\n2,4\n")
    (directory := tmp_path / "course").mkdir()
    (directory / "link.csv").symlink_to(outside)
    for name in ("../private.csv", outside.as_posix(), "link.csv"):
        (path := directory / "custom.md").write_text(f'{{{{ fit("y = w*x", "{name}").loss }}}}')
        with pytest.raises(derive.InputError, match="outside the lesson's directory"):
            derive.lesson(path)


def test_latex_that_looks_like_jinja_gets_a_remedy(build_lesson):
    with pytest.raises(derive.InputError, match=r"(?s)custom\.md:2: .*a space between two braces"):
        build_lesson("# Title\n$\\frac{{x}}{2} + {{a}_i}^2$")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ 9 ** 9999 }}", "exceeds the range of a float"),
        ('{{ "a" * 3 }}', "must be numbers"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "nested too deeply"),
        ('{{ graph({"line": "f(x) = x"}, -1e308, 1e308) }}', "a figure cannot be drawn"),
        ('{{ graph({"up": "f(x) = exp(x)", "down": "f(x) = -exp(x)"}, 0, 709.7) }}', "a figure cannot be drawn"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_overflow_is_reported_with_its_cause(build_lesson, source, cause):
    with pytest.raises(derive.InputError, match=cause):
        build_lesson(source).render("html")
