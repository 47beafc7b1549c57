#pragma once

namespace CLI {
class App;
}

namespace lockstep::cli {

void add_inspect_schedule(CLI::App& inspect);

}  // namespace lockstep::cli
