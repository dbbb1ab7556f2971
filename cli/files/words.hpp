// Names and words as people type them.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace roost::cli {

/// Without outer white space, no-break spaces included.
std::string_view trim(std::string_view text);

/// In any letter case.
bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words);

/// In lower case, with "_" for inner spaces: names that have one key mean the same.
std::string name_key(std::string_view name);

/// The first few, in quotes.
std::string list_names(const std::vector<std::string>& names);

}  // namespace roost::cli
