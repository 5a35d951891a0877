#pragma once
#include "inline.h"
