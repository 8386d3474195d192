// Parses, changes and prints JSON. It is C++ for `types` to measure, and is never run.
#include <iostream>
#include <nlohmann/json.hpp>

int main()
{
    nlohmann::json document = nlohmann::json::parse(std::cin);
    nlohmann::json counts;
    for (const auto &[key, value] : document.items())
        counts[key] = value.size();
    document["counts"] = counts;
    std::cout << document.dump(2) << '\n';
}
