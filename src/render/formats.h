// The formats of `memlens report`. Each appends all the reports of one study to `out`.
#pragma once

#include "analyze/report.h"
#include "render/style.h"

void render_text(GString *out, const struct style *style, const GPtrArray *reports);
void render_csv(GString *out, const struct style *style, const GPtrArray *reports);
void render_json(GString *out, const struct style *style, const GPtrArray *reports);
