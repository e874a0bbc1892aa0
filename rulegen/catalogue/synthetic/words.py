"""The synthetic shop's vocabulary.

A term is `English:Chinese`. A term list is comma-separated, from most to least frequent.
"""

from typing import Literal, NamedTuple

ShopLanguage = Literal["en", "zh"]


class CategorySpec(NamedTuple):
    """A product category, with its typical price and the nouns for its titles."""

    name: str
    department: str
    price: int
    nouns: str
    """A term list. With one noun, a title word would be equivalent to the category."""


class PropertySpec(NamedTuple):
    """A property's values in the space-separated `departments`, or in all if that is empty."""

    name: str
    departments: str
    values: str


CATEGORIES = [
    CategorySpec("Jackets:外套", "clothes", 90, "Parka:派克服, Blazer:西装, Anorak:夹克"),
    CategorySpec("Shirts:上衣", "clothes", 35, "Shirt:衬衫, Tee:短袖, Overshirt:罩衫"),
    CategorySpec("Trousers:裤装", "clothes", 50, "Chinos:长裤, Slacks:西裤, Joggers:卫裤"),
    CategorySpec("Footwear:鞋靴", "shoes", 80, "Sneakers:板鞋, Boots:短靴, Loafers:便鞋"),
    CategorySpec("Bags:箱包", "bags", 60, "Backpack:背包, Tote:手袋, Duffel:挎包"),
    CategorySpec("Watches:钟表", "watches", 140, "Watch:手表, Chronograph:腕表, Timepiece:怀表"),
    CategorySpec("Audio:影音", "devices", 70, "Headphones:耳机, Speaker:音箱, Earbuds:耳塞"),
    CategorySpec("Lighting:灯具", "devices", 40, "Lamp:台灯, Lantern:提灯, Spotlight:射灯"),
    CategorySpec("Drinkware:杯壶", "kitchen", 20, "Mug:水杯, Flask:水壶, Tumbler:茶杯"),
    CategorySpec("Cookware:锅具", "kitchen", 45, "Skillet:煎锅, Saucepan:汤锅, Wok:炒锅"),
    CategorySpec("Shelters:营具", "outdoor", 150, "Tent:帐篷, Tarp:天幕, Canopy:凉棚"),
]

_WEARABLE_DEPARTMENTS = "clothes shoes bags watches"

# The properties that planted rules use.
CORE_PROPERTIES = [
    PropertySpec(
        "Audience:适用人群", _WEARABLE_DEPARTMENTS, "Women:女士, Men:男士, Unisex:中性, Kids:儿童"
    ),
    PropertySpec(
        "Audience:适用人群", "devices kitchen outdoor", "Unisex:中性, Family:家庭, Kids:儿童"
    ),
    PropertySpec("Season:季节", "", "Summer:夏季, Winter:冬季, Spring:春季, Autumn:秋季"),
    PropertySpec(
        "Style:风格", "", "Casual:休闲, Classic:经典, Sporty:运动, Minimal:简约, Retro:复古"
    ),
    PropertySpec("Weight:重量", "", "Midweight:适中, Lightweight:轻便, Heavyweight:厚重"),
    PropertySpec("Packaging:包装", "", "Carton:纸盒, Gift box:礼盒, Pouch:布袋, Tin:铁盒"),
    PropertySpec("Tone:色调", "", "Dark:深色, Pastel:浅色, Bright:亮色, Earthy:大地色"),
    PropertySpec("Finish:质感", "", "Matte:哑光, Glossy:亮面, Textured:肌理, Metallic:金属感"),
    PropertySpec(
        "Material:材质", "clothes", "Cotton:纯棉, Wool:羊毛, Nylon:尼龙, Linen:亚麻, Silk:真丝"
    ),
    PropertySpec(
        "Material:材质", "shoes bags", "Leather:真皮, Canvas:帆布, Nylon:尼龙, Suede:绒面"
    ),
    PropertySpec("Material:材质", "watches devices", "Steel:不锈钢, Resin:树脂, Titanium:钛合金"),
    PropertySpec(
        "Material:材质", "kitchen", "Steel:不锈钢, Ceramic:陶瓷, Titanium:钛合金, Glass:玻璃"
    ),
    PropertySpec("Material:材质", "outdoor", "Nylon:尼龙, Polyester:涤纶, Canvas:帆布"),
    PropertySpec("Fit:版型", "clothes", "Regular:标准, Slim:修身, Relaxed:宽松, Oversized:廓形"),
    PropertySpec("Closure:闭合方式", "shoes", "Laces:系带, Elastic:松紧, Buckle:搭扣, Zip:拉链"),
    PropertySpec("Closure:闭合方式", "bags", "Zip:拉链, Buckle:搭扣, Drawstring:抽绳, Magnet:磁扣"),
    PropertySpec("Movement:机芯", "watches", "Quartz:石英, Automatic:机械, Digital:电子"),
    PropertySpec("Power:供电方式", "devices", "Rechargeable:充电, Mains:插电, Solar:太阳能"),
    PropertySpec("Capacity:容量", "kitchen bags", "Medium:中号, Small:小号, Large:大号"),
    PropertySpec("Sleeps:容纳人数", "outdoor", "Couple:双人, Solo:单人, Group:多人"),
    PropertySpec(
        "Protection:防护",
        "clothes shoes bags watches devices outdoor",
        "Stainproof:防污, Waterproof:防水, Windproof:防风, Sunproof:防晒",
    ),
]
# Uniform and independent of all other properties, so that a rule over them can consist of pairs
# that are individually uninformative.
UNIFORM_PROPERTIES = ("Tone", "Finish")

# Added in this order until a product has the requested mean pair count.
OPTIONAL_PROPERTIES = [
    PropertySpec(
        "Colour:颜色",
        "",
        "Black:黑色, White:白色, Navy:藏青, Grey:灰色, Green:绿色, Red:红色, Beige:米色, "
        "Brown:棕色, Pink:粉色, Orange:橙色, Purple:紫色, Teal:青色",
    ),
    PropertySpec(
        "Origin:产地",
        "",
        "China:中国, Vietnam:越南, Portugal:葡萄牙, India:印度, Italy:意大利, Japan:日本",
    ),
    PropertySpec("Care:保养", "", "Wipe clean:擦拭, Hand wash:手洗, Specialist:专业护理"),
    PropertySpec("Delivery:配送", "", "Standard:快递, Express:次日达, Collect:自提"),
]
FEATURES = PropertySpec(
    "Features:特点",
    "",
    "Durable:耐用, Recycled:环保, Handmade:手工, Washable:易洗, Repairable:可修, Imported:进口",
)

# Wide catalogues have a property for each part and aspect, such as "Lining grade".
PARTS = (
    "Lining:内衬, Trim:饰边, Base:底部, Handle:提手, Shell:外层, Seam:接缝, Label:标牌, Edge:边缘, "
    "Panel:面板, Strap:系绳, Cover:护套, Frame:框架, Core:内芯, Rim:包边, Clasp:扣件, Insert:嵌件, "
    "Coating:涂层, Backing:背衬, Joint:接头, Tag:吊牌"
)
ASPECTS = [
    PropertySpec("grade:等级", "", "Basic:基础, Select:优选, Premium:高级, Luxury:奢华"),
    PropertySpec("feel:手感", "", "Smooth:顺滑, Soft:柔软, Firm:硬挺, Ribbed:罗纹, Coarse:粗糙"),
    PropertySpec(
        "shape:形状", "", "Straight:直线, Curved:弧形, Square:方形, Round:圆形, Tapered:锥形"
    ),
    PropertySpec(
        "process:工艺", "", "Moulded:模压, Stitched:缝制, Bonded:粘合, Woven:编织, Cast:浇铸"
    ),
    PropertySpec("shade:色泽", "", "Natural:原色, Ivory:象牙, Slate:岩灰, Sand:沙色, Ink:墨色"),
    PropertySpec("thickness:厚度", "", "Normal:常规, Thin:轻薄, Thick:加厚"),
]

CATEGORY, BRAND, PRICE, COLLECTION = "Category:类目", "Brand:品牌", "Price:价格", "Collection:系列"
TITLE_PROPERTIES = ("Audience", "Style", "Protection", "Colour", "Material")
SALES_WORDS = (
    "Essential:新款, Signature:热卖, Heritage:正品, Urban:百搭, Premium:精选, Original:原创, "
    "Comfort:舒适, Modern:时尚, Deluxe:高档, Studio:质感"
)

# A generated name concatenates one syllable from each of the three lists.
SYLLABLES = {
    "en": (
        "Al Bren Cor Dal El Fen Gal Hal Is Jor Kel Lum Mar Nor Or Pel Quin Ros Sel Tor Ul Ver Wen",
        "a e i o u ar en il on ur av ed im os ut ab ek iv om ul",
        "dale vik ra ton mere wick lo stad ven by ford nix holm ley sen ga rin mont ta well",
    ),
    "zh": (
        "森 沐 云 岚 青 栖 北 澜 禾 朴 悦 拓 锦 星 溪 墨 初 朗 鹿 棠 屿 筑 觅",
        "语 野 川 木 石 光 风 山 舟 田 羽 谷 原 月 竹 海 林 叶 泉 雪",
        "家 坊 社 记 堂 集 舍 居 派 里 间 阁 行 铺 庄 园 苑 轩 斋 馆",
    ),
}

# The name of each scene after the default ones is a qualifier and an occasion.
QUALIFIERS = (
    "Weekend:周末, Family:全家, Spring:春日, Summer:夏日, Autumn:秋日, Winter:冬日, City:城市, "
    "Country:乡村, Seaside:海边, Mountain:山间, Lakeside:湖畔, Morning:清晨, Evening:傍晚, "
    "Holiday:假日, Campus:校园, Company:公司, Budget:平价, Luxury:轻奢, Solo:独自, Couples:情侣, "
    "Garden:花园, Rooftop:天台, Island:海岛, Forest:森林, Desert:沙漠"
)
OCCASIONS = (
    "picnic:野餐, wedding:婚礼, road trip:自驾, barbecue:烧烤, festival:音乐节, brunch:早午餐, "
    "cycling:骑行, fishing:垂钓, yoga:瑜伽, reunion:聚会, concert:演出, market:市集, walk:散步, "
    "retreat:静修, dinner:晚宴, birthday:生日, photo shoot:拍照, reading:阅读, running:跑步, "
    "sailing:帆船, climbing:攀岩, golf:高尔夫, tennis:网球, painting:写生, cinema:观影, "
    "shopping:逛街, tea:品茶, dance:舞会, games:桌游, stargazing:观星, swimming:游泳, "
    "workshop:手作, exhibition:看展, volunteering:公益, baking:烘焙, skating:滑冰, "
    "birdwatching:观鸟, conference:会议, graduation:毕业, anniversary:纪念日"
)


def localise_term(term: str, language: ShopLanguage) -> str:
    """Return the part of the `English:Chinese` `term` that is in `language`."""
    english, chinese = term.split(":")
    return chinese if language == "zh" else english


def localise_terms(term_list: str, language: ShopLanguage) -> list[str]:
    """Return each term of the comma-separated `term_list` in `language`."""
    return [localise_term(term, language) for term in term_list.split(", ")]


def get_word_separator(language: ShopLanguage) -> str:
    """Return the string between two words in `language`."""
    return " " if language == "en" else ""


def build_translations(language: ShopLanguage) -> dict[str, str]:
    """Return a mapping from English to `language` of the terms that rules and titles use."""
    terms = [CATEGORY, *(category.name for category in CATEGORIES)]
    for spec in [*CORE_PROPERTIES, *OPTIONAL_PROPERTIES, FEATURES]:
        terms += [spec.name, *spec.values.split(", ")]
    return {localise_term(term, "en"): localise_term(term, language) for term in terms}
