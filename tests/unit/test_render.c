#include "render/printout.h"
#include "tests/unit/unit.h"

#define WIDE "a line that is far wider than the terminal, and must not be wrapped"

static char *rendered_code(enum format format)
{
    struct printout printout;
    printout_init(&printout, format, (struct style){.width = 40});
    g_autoptr(GPtrArray) warnings = g_ptr_array_new();
    struct document *document = document_create(g_strdup("Title"), warnings);
    g_ptr_array_add(printout.documents, document);
    document_add_code(document, "Code", "c", g_strdup("\t" WIDE "\n\n````\n</pre>\033[2J\r"));
    char *text = g_strdup(printout_finish(&printout)->str);
    printout_clear(&printout);
    return text;
}

TEST(code_stays_as_it_is_and_within_its_block)
{
    g_autofree char *text = rendered_code(FORMAT_TEXT), *markdown = rendered_code(FORMAT_MARKDOWN),
                    *html = rendered_code(FORMAT_HTML);
    CHECK_TEXT(strstr(text, "Code"), "Code\n\t" WIDE "\n\n````\n</pre>\\x1b[2J\\x0d\n");
    CHECK_TEXT(strstr(markdown, "Code"),
               "Code\n\n`````c\n\t" WIDE "\n\n````\n</pre>\\x1b[2J\\x0d\n`````\n");
    g_auto(GStrv) around_end = g_strsplit(html, "</code></pre>", 2);
    CHECK_TEXT(strstr(around_end[0], ">\t"), ">\t" WIDE "\n\n````\n&lt;/pre&gt;\\x1b[2J\\x0d\n");
}
